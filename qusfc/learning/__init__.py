"""The learning loop, its shot policy and strategies, and the statistics of many trials."""
