release: acuse db upgrade
web: gunicorn wsgi:app --threads 4 --keep-alive 95
worker: acuse worker
