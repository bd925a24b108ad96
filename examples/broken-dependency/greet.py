"""A program that nobody has touched, and that a newer dependency broke."""

import click
import jinja2
from dateutil import parser

day = parser.parse("2020-02-29")
page = jinja2.Template("Hello, {{ name }}, on a {{ day }}.", autoescape=True).render(name="<you>", day=f"{day:%A}")
assert page == "Hello, &lt;you&gt;, on a Saturday.", page
click.echo(page)
