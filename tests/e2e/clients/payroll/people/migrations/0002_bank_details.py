from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("people", "0001_initial")]
    operations = [
        migrations.AddField("Employee", "iban", models.CharField(max_length=34, default="", db_index=True)),
        migrations.AddField("Employee", "grade", models.PositiveIntegerField(default=1)),
        migrations.AlterField("Employee", "email", models.CharField(max_length=60, unique=True)),
        migrations.AlterField(
            "Employee", "salary", models.DecimalField(max_digits=10, decimal_places=2, null=True)
        ),
        migrations.AlterField("Employee", "name", models.CharField(max_length=80)),
        migrations.RenameField("Employee", "born", "birthday"),
        migrations.AlterField("Employee", "card", models.CharField(max_length=19, default="none on file")),
        migrations.RunSQL("UPDATE people_employee SET iban = account", migrations.RunSQL.noop),
        migrations.RemoveField("Employee", "account"),
    ]
