"""`--against`: finding each model's earlier version, and what has changed since."""
