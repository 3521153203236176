"""File formats. They take and give views, and the code for each loads on first use."""
