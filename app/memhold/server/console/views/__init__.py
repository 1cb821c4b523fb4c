"""The pages. Each view reads its request, runs operations as the visitor, and renders."""
