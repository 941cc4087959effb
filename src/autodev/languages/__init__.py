"""What AutoDev knows about each programming language and its build tools.

Each language has one module, with a subclass of `base.Project`. Other packages ask `registry`, which combines them.
"""
