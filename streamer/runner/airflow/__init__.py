"""A job that is a DAG run in Airflow 3."""
