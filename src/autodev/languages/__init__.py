"""What AutoDev knows about each programming language and its build tools."""
