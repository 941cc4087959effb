"""The Agent Client Protocol, through which an editor drives AutoDev."""
