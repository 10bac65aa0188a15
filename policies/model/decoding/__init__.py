"""How the API's JSON becomes the model's objects."""
