"""The battery's fixed texts and questions. They were written for it, so nothing is downloaded."""

import random

PASSAGES = (
    "The river rises in the hills to the north of the town and flows south for about forty miles before it "
    "reaches the sea. In spring, when the snow melts, the water is high and brown, and the lower fields are often "
    "flooded. In summer it is so shallow that children can walk across it. The first bridge was built of wood, "
    "and was washed away twice before the people of the town agreed to pay for one made of stone.",
    "To make bread, mix the flour, the salt and the yeast in a large bowl, and then add the warm water a little "
    "at a time. Knead the dough for ten minutes, until it is smooth. Cover the bowl with a cloth and leave it in "
    "a warm place until the dough has doubled in size. Shape it into a loaf, let it rise again, and bake it in a "
    "hot oven for about thirty minutes. The bread is done when it sounds hollow.",
    "def mean(values):\n    if not values:\n        raise ValueError('no values')\n"
    "    return sum(values) / len(values)\n\n\ndef variance(values):\n    middle = mean(values)\n"
    "    return sum((value - middle) ** 2 for value in values) / len(values)\n\n\n"
    "def deviation(values):\n    return variance(values) ** 0.5\n",
    "Plants use the energy of sunlight to turn water and carbon dioxide into sugar and oxygen. This process is "
    "called photosynthesis, and it takes place mainly in the leaves. The green pigment that absorbs the light is "
    "called chlorophyll. Animals cannot make their own food in this way, so they depend on plants both for the "
    "food that they eat and for the oxygen that they breathe.",
    "Mara Quillon kept the keys of the lighthouse at Tolsey Point, and her brother Edric Quillon kept the boat. "
    "Every evening Mara Quillon climbed the ninety-four steps, and every evening Edric Quillon rowed out to the "
    "nets. One night the lamp at Tolsey Point went out. Mara Quillon ran up the ninety-four steps with a candle, "
    "because she knew that her brother Edric Quillon was still out in the boat.",
    "A train leaves the station at nine in the morning and travels at 60 miles an hour. How far has it gone by "
    "noon? From nine until noon is 3 hours. The distance is the speed multiplied by the time, so the train has "
    "gone 60 times 3, which is 180 miles. If it goes on at the same speed for another 2 hours, it will have gone "
    "180 plus 120, which is 300 miles.",
)

# A question, and a sentence that answers it and none of the others.
PAIRS = (
    ("How do I bake bread?", "Knead flour, water and yeast, and put the dough in a hot oven."),
    ("Why is the sky blue?", "The air scatters short waves of sunlight more than long ones."),
    ("What do cats eat?", "A pet cat needs meat or fish every day."),
    ("How can I fix a flat tyre?", "Take off the wheel, patch the inner tube and pump it up."),
    ("Who wrote Hamlet?", "William Shakespeare is the author of that play."),
    ("What is the capital of Japan?", "The Japanese government sits in Tokyo."),
)

_CAPITALS = {
    "France": "Paris",
    "Italy": "Rome",
    "Japan": "Tokyo",
    "Egypt": "Cairo",
    "Peru": "Lima",
    "Norway": "Oslo",
    "Kenya": "Nairobi",
    "Cuba": "Havana",
    "Poland": "Warsaw",
    "Greece": "Athens",
    "Ireland": "Dublin",
    "Austria": "Vienna",
    "Portugal": "Lisbon",
    "Thailand": "Bangkok",
    "Finland": "Helsinki",
    "Hungary": "Budapest",
}
_ANIMALS = ("fox", "owl", "hen", "bee", "cow", "ant", "elk", "yak")
_OF_EACH_KIND, _BURIED = 16, 4


def questions() -> list[tuple[str, str]]:
    """Prompts that a base model and a chat model can both go on with, and the word that must come next."""
    draw = random.Random(0)
    found = [
        (f"The capital of Spain is Madrid.\nThe capital of {country} is", city) for country, city in _CAPITALS.items()
    ]
    for _ in range(_OF_EACH_KIND):
        first, second = draw.randint(2, 9), draw.randint(2, 9)
        found.append((f"2 + 3 = 5\n6 + 6 = 12\n{first} + {second} =", str(first + second)))
    for _ in range(_OF_EACH_KIND):
        numbers = dict(zip(_ANIMALS, draw.sample(range(100, 1000), len(_ANIMALS)), strict=True))
        facts = " ".join(f"The {animal} has {number}." for animal, number in numbers.items())
        asked = draw.choice(_ANIMALS)
        found.append((f"{facts}\nAgain: The {asked} has", str(numbers[asked])))
    return found


def buried_questions(characters: int) -> list[tuple[str, str]]:
    """Prompts of about this length, which state a number at their start and ask for it at their end."""
    filler = "\n\n".join(PASSAGES * (1 + characters // len("".join(PASSAGES))))[:characters]
    numbers = random.Random(1).sample(range(100, 1000), _BURIED)
    return [
        (f"The {animal} has {number}.\n\n{filler}\n\nAgain: The {animal} has", str(number))
        for animal, number in zip(_ANIMALS, numbers, strict=False)
    ]


def openings() -> list[str]:
    """The start of each passage, for the model to go on from."""
    return [" ".join(passage.split(" ")[:16]) for passage in PASSAGES]
