"""The thirty features of a scene. A feature's place in `FEATURES` is its task id."""

COLORS = {
    "gray": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "magenta": (255, 0, 200),
    "yellow": (255, 238, 51),
    "orange": (255, 146, 51),
    "pink": (255, 205, 243),
}
SHAPES = (
    "cube",
    "sphere",
    "cylinder",
    "pyramid",
    "cone",
    "torus",
    "rectangular box",
    "ellipsoid",
    "octahedron",
    "dodecahedron",
)
TEXTURES = (
    "metal",
    "rubber",
    "chainmail",
    "marble",
    "maze",
    "metal weave",
    "polka dots",
    "rug",
    "bathroom tiles",
    "wooden planks",
)
FEATURES = (*COLORS, *SHAPES, *TEXTURES)
DIMENSIONS = ("Color", "Shape", "Texture")
PER_DIMENSION = 10
SCENE_CLASSES = ("absent", "present")
