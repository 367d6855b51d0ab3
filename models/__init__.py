"""The shipped model, and the code that makes it."""
