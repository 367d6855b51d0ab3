"""From events to the broker: the outbox, the connection, retained topics and commands."""
