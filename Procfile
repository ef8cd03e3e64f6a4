release: acuse db upgrade
web: acuse web
worker: acuse worker
smtp: acuse smtpd --host 0.0.0.0
