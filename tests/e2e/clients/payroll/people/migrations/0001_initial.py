from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True
    operations = [
        migrations.CreateModel(
            "Team",
            [("id", models.BigAutoField(primary_key=True)), ("name", models.CharField(max_length=30))],
        ),
        migrations.CreateModel(
            "Employee",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("name", models.CharField(max_length=30, db_index=True)),
                ("email", models.CharField(max_length=20, unique=True)),
                ("account", models.CharField(max_length=20)),
                ("card", models.CharField(max_length=16, null=True)),
                ("salary", models.DecimalField(max_digits=7, decimal_places=2, null=True)),
                ("born", models.DateField(null=True)),
                ("notes", models.JSONField(default=dict)),
                ("label", models.TextField(null=True)),
                ("team", models.ForeignKey("people.Team", models.CASCADE)),
            ],
        ),
    ]
