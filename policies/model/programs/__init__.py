"""What pods run, and whom they call: all that is read of images, arguments and env values."""
