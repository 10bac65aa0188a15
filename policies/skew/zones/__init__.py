"""How the chosen pods of the whole cluster lie over its zones, and how the room does."""
