"""One HTML file that shows what `analyze` found."""
