"""English words that search and upkeep treat specially."""

import re

_STOP_TEXT = """a about after again all also am an and any are as at be because been before being
both but by can could d did do does doing for from had has have having he her here hers herself him
himself his how i if in into is it its itself just ll m me more most my myself no nor not of on or
other our ours re s she should so some such t than that the their theirs them then there these they
this those to too ve very was we were what when where which while who whom whose why will with would
you your yours"""
STOP_WORDS = frozenset(_STOP_TEXT.split())

# A question says "did you buy" where its answer says "I bought", and a stemmer cannot tell.
_IRREGULAR_TEXT = """
go went gone, buy bought, make made, take took taken, get got gotten, see saw seen, give gave
given, meet met, run ran, write wrote written, find found, lose lost, begin began begun, bring
brought, teach taught, think thought, tell told, say said, feel felt, eat ate eaten, sell sold,
pay paid, send sent, spend spent, build built, choose chose chosen, drive drove driven, fly flew
flown, grow grew grown, draw drew drawn, break broke broken, come came, become became, hear heard,
keep kept, know knew known, speak spoke spoken, wear wore worn, sing sang sung, swim swam, ride
rode, hold held, catch caught, sleep slept, steal stole stolen, throw threw thrown, child
children, woman women, man men, photo pic pics picture pictures, favorite favourite fave fav,
mother mom mum, father dad
"""
IRREGULAR = {
    form: base for base, *forms in map(str.split, _IRREGULAR_TEXT.split(",")) for form in forms
}

STEMMER = "english"
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
FORGET_EVERYTHING = "Forget everything you know about me."
"""A request in any language is compared with this one by meaning."""
SELF = {"i", "me", "myself", "user"}
ARTICLES = re.compile(r"^(?:the|my|our|users) ")
TITLES = re.compile(r"^(?:mr|mrs|ms|dr|prof|an?) | (?:inc|ltd|llc|plc|gmbh|corp|co|limited)$")
TO_A_THING = re.compile(
    r"\b(?:in|at|from|near|on|for|use[sd]?|owns?|drives?|supports?|visit\w*|moved? to)$", re.I
)
"""A relation whose object is a place, a firm or a product, and so no one's first name."""
ACTIONS = frozenset(
    {"command", "cmd", "commands", "script", "code", "sql", "query", "url", "path", "file_path"}
)
NOT_LABELS = frozenset({"is", "the", "my", "your", "and"})

# Paraphrases, used to learn what "related" and "unrelated" score under another model.
PROBES = (
    ("Where does my sister live?", "My sister moved to a flat in Lisbon last spring."),
    ("What car do I drive?", "I finally sold the van and bought a small electric hatchback."),
    ("Why did the deployment fail?", "The release broke because a database column was missing."),
    ("Which instrument am I learning?", "My cello lessons are going better than I expected."),
    ("What should I cook tonight?", "We usually have lentil curry or pasta for dinner."),
    ("When is the invoice due?", "The bill has to be paid by the end of the month."),
)


EVERYDAY = """
able add afternoon ago ahead already always answer anything ask available back bad begin best better
big bit book bring call case change check choose close come current date day detail different early
easy end enough evening ever everything feel find fine finish first follow free full get give go
good great half happen hard help high hour idea important include instead keep kind know last late
later least leave less let like list little long look lot low main make many may maybe mean might
minute month morning move much must need never new next nice night note nothing number often ok okay
old one open option part people place plan please point possible put question quick quite read ready
really right run say second see seem send set short show small something soon sound start stay step
still stop sure take talk tell thank thing think three time today together tomorrow try turn two use
usual want way week weekend well work would write year yes yesterday
"""
"""So common in any conversation that one of them, alone, says nothing of where it came from."""
