"""Reading and writing. Plugins build their readers on ``files``, ``sheet``, ``columns`` and ``recording``."""
