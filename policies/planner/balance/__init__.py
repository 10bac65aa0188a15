"""Keeps each zone's share of the chosen pods near its share of the room, once every repair is done."""
