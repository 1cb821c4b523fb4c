"""The pages. Each view reads its request, runs operations as the user, and renders."""
