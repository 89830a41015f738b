"""HTTP requests that Streamer makes: to webhooks, to Airflow and for downloads."""
