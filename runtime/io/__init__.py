"""One file for each way in which frames are stored. `runtime.images` chooses among them."""
