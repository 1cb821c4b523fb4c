"""Copies of small tenants' indexes, which a process keeps in memory to search them faster.

`copies.py` loads one, `keeping.py` decides which are kept, and `reader.py` searches them.
"""
