"""Versions, decisions and the champion, kept in MLflow."""
