"""What a camera keeps in its state folder: loading it, and saving it in the background."""
