"""The built-in metrics, one per module. They use only what is available to the metrics of plugins."""
