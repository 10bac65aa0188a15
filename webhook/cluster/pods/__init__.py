"""The changes that podspread makes to pods: patches, evictions and surges."""
