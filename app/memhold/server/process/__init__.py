"""Runs the app under uvicorn, from a cold start to a clean stop."""
