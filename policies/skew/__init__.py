"""Which pods make a sibling group, and how unevenly they are spread."""
