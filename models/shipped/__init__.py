"""The shipped model, installed as `appliance.model_files`."""
