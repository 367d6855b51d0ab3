"""What `appliance demo` brings along, so that it needs no camera and no broker."""
