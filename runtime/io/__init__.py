"""One file for each way in which frames are stored. `images` chooses among them."""
