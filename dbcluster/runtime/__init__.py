"""How work is compiled, spread over cores, and kept within memory."""
