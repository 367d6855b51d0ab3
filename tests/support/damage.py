"""What a worn SD card or a power cut does to a file."""


def flips_and_cuts(content, places=None):
    """The content with each single bit flipped, and cut short at each byte, of `places` or all."""
    for place in range(len(content)) if places is None else places:
        yield content[:place]
        for bit in range(8):
            yield content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]
