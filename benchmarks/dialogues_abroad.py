"""Forms in Spanish and German: python benchmarks/dialogues_abroad.py --url URL

The conversations are model-written, and the forms are described in English. The customer says its
turns whatever it is asked, and never restates. A conversation is right if its last turn, which is a
yes, makes the wanted write, and no turn before it makes any.
"""

import argparse
import sys
from datetime import date, time
from typing import Annotated, Literal

from dialogues import NOW, SYSTEM, add_options, model_of, plain, speaker, table

import toolstate as ts

# It is Friday, 1 March 2019. Each conversation is its turns, and then the write that is wanted.
CONVERSATIONS = [
    (
        [
            "Quiero una mesa para dos en Casa Lucio mañana.",
            "A las nueve de la noche.",
            "Sí, gracias.",
        ],
        "table Casa Lucio 2019-03-02 21:00 2",
    ),
    (
        [
            "Reserva en El Faro el 12 de marzo a las 14:30 para cuatro.",
            "No, mejor que seamos cinco.",
            "Perfecto.",
        ],
        "table El Faro 2019-03-12 14:30 5",
    ),
    (
        ["Necesito un taxi a Atocha.", "¿Se puede pagar con tarjeta?", "Somos tres.", "Vale."],
        "taxi Atocha 3",
    ),
    (
        [
            "Quiero reservar una mesa.",
            "No, perdón, lo que necesito es un taxi a Sol para uno.",
            "Sí.",
        ],
        "taxi Sol 1",
    ),
    (
        ["Envía ciento cincuenta euros a Marta.", "Desde mi cuenta de ahorros.", "Adelante."],
        "transfer Marta 150 savings",
    ),
    (
        [
            "Transfiere 80 euros a Pablo desde la cuenta corriente.",
            "Sí, pero que sean 90.",
            "Correcto.",
        ],
        "transfer Pablo 90 checking",
    ),
    (
        [
            "Ich möchte einen Tisch im Adler für drei Personen.",
            "Am Montag um 19 Uhr.",
            "Ja, bitte.",
        ],
        "table Adler 2019-03-04 19:00 3",
    ),
    (
        [
            "Einen Tisch im Ratskeller für zwei, morgen um halb acht abends.",
            "Nein, lieber am 5. März.",
            "Genau.",
        ],
        "table Ratskeller 2019-03-05 19:30 2",
    ),
    (
        [
            "Ein Taxi nach Spandau, bitte.",
            "Kann ich mit Karte zahlen?",
            "Wir sind zu viert.",
            "Ja.",
        ],
        "taxi Spandau 4",
    ),
    (
        [
            "Ich brauche ein Taxi.",
            "Ach nein, ich will stattdessen 40 Euro von meinem Girokonto an Jonas überweisen.",
            "Ja, passt.",
        ],
        "transfer Jonas 40 checking",
    ),
    (
        ["Überweise zweihundert Euro vom Sparkonto.", "An Lena.", "Nein, an Petra.", "Richtig."],
        "transfer Petra 200 savings",
    ),
    (
        ["Ein Taxi für zwei nach Tegel.", "Ja, aber wir sind jetzt sechs.", "In Ordnung."],
        "taxi Tegel 6",
    ),
]


def forms_of(writes):
    def book_table(restaurant: str, day: date, time: time, people: int) -> None:
        """Book a table at a restaurant."""
        writes.append(f"table {restaurant} {day} {time:%H:%M} {people}")

    def order_taxi(destination: str, passengers: int) -> None:
        """Order a taxi."""
        writes.append(f"taxi {destination} {passengers}")

    def transfer_money(
        recipient: Annotated[str, "Who gets the money"],
        amount: int,
        account: Annotated[Literal["checking", "savings"], "The account that pays"],
    ) -> None:
        """Transfer money to a person."""
        writes.append(f"transfer {recipient} {amount} {account}")

    return ts.Workflow.of_forms(map(ts.Form, (book_table, order_taxi, transfer_money)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    model, results = model_of(parser.parse_args()), []
    for turns, wanted in CONVERSATIONS:
        writes = []
        engine = ts.Engine(model, workflow=forms_of(writes), system=SYSTEM, clock=lambda: NOW)
        say = speaker(engine, writes)
        said = [(turn, say(turn)) for turn in turns if not writes]
        right = len(said) == len(turns) and [*map(plain, writes)] == [plain(wanted)]
        verdict = "right" if right else "wrong" if writes else "unfinished"
        results.append({"verdict": verdict, "restatings": 0, "turns": said})
        print(verdict, writes, said, file=sys.stderr)
    print(table(f"{model.name}, Spanish and German", results, model))


if __name__ == "__main__":
    try:
        main()
    except ts.ToolstateError as error:
        sys.exit(str(error))
