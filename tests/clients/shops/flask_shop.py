"""A Flask site that runs the file in RECIPE."""

import os
from pathlib import Path

from flask import Flask, request
from flask_sqlalchemy import SQLAlchemy

app = Flask("shop", instance_path=str(Path.cwd()))
app.config.update(
    SQLALCHEMY_DATABASE_URI="sqlite:///shop.db",
    MAIL_SERVER="127.0.0.1",
    MAIL_PORT=int(os.environ["SMTP_PORT"]),
    MAIL_USERNAME="acuse",
    MAIL_PASSWORD=os.environ["ACUSE_KEY"],
    MAIL_DEFAULT_SENDER="shop@acuse.example.com",
)
db = SQLAlchemy(app)


class User(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    email = db.Column(db.String)


recipe = {"app": app, "db": db, "User": User}
exec(Path(os.environ["RECIPE"]).read_text(), recipe)
mail = recipe["mail"]


@app.post("/signup")
def signup():
    user = User(email=request.form["email"])
    db.session.add(user)
    mail.send_message("Welcome", [("Ana", user.email)], "Hello")
    if request.form["then"] == "raise":
        raise RuntimeError("The signup failed")
    if request.form["then"] == "roll back":
        db.session.rollback()
    db.session.commit()
    return str(user.id)


@app.post("/remind")
def remind():
    mail.send_message("Reminder", request.form.getlist("email"), "Hello")
    return ""


with app.app_context():
    db.create_all()
app.run("127.0.0.1", int(os.environ["PORT"]))
