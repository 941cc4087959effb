"""AutoDev: objective in, checked patch out. The command line is the public interface; modules are internal."""
