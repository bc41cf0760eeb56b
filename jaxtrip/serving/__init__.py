"""The HTTP app and its page. It needs the serve extra."""
