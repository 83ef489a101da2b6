"""Video in, video out: cameras, files and pipes, the display mapping and the live page."""
