"""The one evaluation pipeline. `pipeline` lists its stages, and `config` defines what controls them."""
