"""Tidying a whole tenant: consolidation, decay, cleanup and reflection."""
