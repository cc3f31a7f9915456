"""Tables: their columns, their format on disk, and the readers that fill them."""
