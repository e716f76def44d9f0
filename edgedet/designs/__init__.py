"""From what a user asks for to recipes that can work."""
