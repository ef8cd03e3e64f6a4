"""The session of the current request or command."""

from flask_sqlalchemy import SQLAlchemy

from app.base.tables import Base

database = SQLAlchemy(metadata=Base.metadata)
