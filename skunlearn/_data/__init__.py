"""Users' tables: reading them in any container, and knowing which rows are which."""
