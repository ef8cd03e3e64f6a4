release: acuse db upgrade
web: acuse web
worker: acuse worker
