"""Text from models, candidates and file names, which must not steer a terminal."""


def printable(text: str) -> str:
    """With a space for each control code but newlines and tabs."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else " " for letter in text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())
