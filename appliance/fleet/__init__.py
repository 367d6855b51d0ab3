"""Every device on a broker, as `appliance watch` shows it."""
