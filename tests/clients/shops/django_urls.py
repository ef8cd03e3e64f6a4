from django.contrib.auth.models import User
from django.core import mail
from django.db import transaction
from django.http import HttpResponse
from django.urls import include, path


def signup(request):
    address = request.POST["email"]
    user = User.objects.create_user(address, address)
    mail.send_mail("Welcome", "Hello", None, [f"Ana <{address}>"])
    if request.POST["then"] == "raise":
        raise RuntimeError("The signup failed")
    transaction.set_rollback(request.POST["then"] == "roll back")
    return HttpResponse(user.pk)


def remind(request):
    return HttpResponse(mail.send_mail("Reminder", "Hello", None, request.POST.getlist("email")))


def newsletter(request):
    bulk = {"Precedence": "bulk", "List-Unsubscribe": "<https://shop.example.com/leave>"}
    readers = [f"reader{n}@example.com" for n in range(int(request.POST["readers"]))]
    mails = [mail.EmailMessage("Winter news", "Snow", to=[to], headers=bulk) for to in readers]
    return HttpResponse(mail.get_connection().send_messages(mails))


def order(request):
    subject = f"Your order {request.POST['number']} has shipped"
    return HttpResponse(mail.send_mail(subject, "On its way", None, [request.POST["email"]]))


urlpatterns = [
    path("accounts/", include("allauth.urls")),
    *(path(v.__name__, v, name=v.__name__) for v in (signup, remind, newsletter, order)),
]
