"""Imports that are started in the browser: uploads, the directory picker and the background job."""
