"""Contacts: names, merging, exclusion, forgetting and the address book."""
