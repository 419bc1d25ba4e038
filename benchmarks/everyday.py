"""Short texts that the public sets lack. All are model-written and model-labelled."""

_PAIRS = """\
I live at 12 Marsh Street in Bristol | Where should the parcel go, what's my address?
My daughter Maya starts school in September | What should I buy for my kid's first day?
I drive a 2019 Skoda Octavia | Which tyres fit my car?
We run PostgreSQL 15 on two replicas | Help me plan the database upgrade
My dog Biscuit is a beagle with a bad hip | How far can I walk the dog?
I'm training for the Berlin marathon | Make me a running schedule for this week
Our fiscal year ends on 31 March | When do we close the books?
My manager is Priya Shah | Who do I report to?
The wifi drops every evening in the upstairs office | The internet is down again
I switched to the family phone plan | What plan am I on?
My wife's birthday is on 4 June | I need a present for my wife
I take metformin twice a day | Remind me which medication I'm on
The staging server is called heron | Deploy this branch to staging
I'm learning Portuguese for a trip to Brazil | Give me some language practice
My thesis is about coral bleaching | Find new papers for my research
I play bass in a jazz trio | What instrument do I play?
The blender I ordered arrived with a cracked jug | Any news on my damaged order?
I rent a flat and the lease ends in May | When do I have to move out?
We use pnpm and Vitest in the frontend | How do I run the frontend tests?
My gym membership renews in January | Can I cancel the gym before it renews?
I work as a paediatric nurse | What do I do for a living?
My landlord is Mr Okafor | Draft a letter to the landlord about the damp
The espresso machine leaks from the bottom | My coffee maker is still dripping
I'm saving for a house deposit of 40,000 | How are my savings goals going?
My passport expires next February | Can I travel abroad in the spring with my documents?
I grow tomatoes and chillies on the balcony | Why are my plants turning yellow?
Our biggest customer is Halden Logistics | Prepare notes for the call with Halden
I wear size 43 running shoes | Order me new trainers
My mother is in a care home in Leeds | Plan a visit to see my mum
The API rate limit is 100 requests a minute | Why am I getting throttled by the API?
I get migraines from red wine | What triggers my headaches?
I'm reading The Left Hand of Darkness | What book was I in the middle of?
My laptop is a ThinkPad X1 running Fedora | Which drivers does my computer need?
We adopted two kittens called Salt and Pepper | What are my cats' names?
The quarterly report is due on the 15th | What deadlines do I have coming up?
I support Everton and have a season ticket | When does my football team play next?
I broke my wrist skiing last winter | Is climbing safe after my injury?
My invoice was charged twice in April | I want a refund for the double charge
The wedding is at Oakley Barn with 80 guests | Help with the seating plan for the wedding
I commute by train from Reading | Are there delays on my way to work?
Rotate the signing keys before every release | What is the checklist for shipping a new version?
The nightly import failed because the disk was full | The import job crashed again
My son is scared of the dentist | How do I prepare him for the dental check-up?
I paint watercolour landscapes at weekends | Suggest some art supplies for me
Our boiler was serviced in October | The heating isn't working
I have a job interview at a bank on Thursday | Give me practice interview questions
My favourite film is Spirited Away | Recommend a movie I'd enjoy
I bake sourdough every Sunday | Why was my bread so dense?
The team stand-up is at 9:30 | What time is the daily meeting?
I'm flying to Tokyo on 2 November | What should I pack for Japan?
My accountant is Dana at Fenwick and Co | Who should I send my tax papers to?
I've been sleeping badly since the move | Any tips for my insomnia?
Customer 4417 asked for a bulk discount | What did that customer want on pricing?
I volunteer at the food bank on Fridays | Where do I do my charity work?
The printer on the third floor jams with card stock | I can't get these flyers to print
I studied chemistry at Durham | Where did I go to university?
My bike was stolen outside the station | Help me file the insurance claim for the bicycle
We chose Stripe for payments | Which payment provider are we using?
I'm trying to cut down on sugar | Suggest a healthy snack
The garage door code changed last week | I can't open the garage
"""
PAIRS = [tuple(line.split(" | ")) for line in _PAIRS.splitlines()]
"""(something a user said, a later request that it bears on)"""

_OFF_TOPIC = """\
What is the capital of Mongolia? | What is 17 times 23? | Explain how a transistor works.
How do I reverse a linked list in C? | What is the boiling point of ethanol? | Who wrote Beowulf?
Convert 70 Fahrenheit to Celsius. | What causes the tides? | How many moons does Jupiter have?
Write a regex that matches IPv4 addresses. | What is the derivative of sin x? | Define entropy.
When did the Byzantine Empire fall? | How does RSA encryption work? | What is a black hole?
What's the difference between TCP and UDP? | How are diamonds formed? | What is a prime number?
Translate "good morning" into Finnish. | How deep is the Mariana Trench? | What is inflation?
Who invented the telegraph? | Explain the Krebs cycle. | How do I undo a git rebase?
What is the speed of sound in water? | How does a jet engine work? | What is a Fourier transform?
Why is the sky blue? | What is the atomic number of tungsten? | How do vaccines train antibodies?
What does habeas corpus mean? | How many bytes are in a kilobyte? | What is plate tectonics?
Give me a SQL query that finds duplicate rows. | Who was Hammurabi? | What is a hedge fund?
How do I calculate compound interest? | What is the longest river in Asia? | What is an isotope?
How does a bill become law in Canada? | What is the Pythagorean theorem? | How is steel made?
What's my VAT number? | What is my blood type? | Where did I leave the spare fuse?
What is my frequent flyer number? | Which dentist do I use? | What's my locker combination?
How do I descale a kettle? | What is the square root of 1764? | Explain Kubernetes pods.
What is the population of Peru? | How do submarines dive? | What is Bayes' theorem?
Which enzyme unwinds DNA? | What's the exchange rate for the Thai baht? | What is a tariff?
How do I center a div in CSS? | What was the Treaty of Westphalia? | How does radar work?
What is the half-life of carbon-14? | Is a tomato botanically a berry? | What is quicksort?
How do I replace a tap washer? | What is the plural of octopus? | How do glaciers move?
Tell me a fact about Neptune. | What is a mortgage-backed security? | What does DNS do?
How do noise-cancelling headphones work? | What is Ohm's law? | Who discovered penicillin?
Solve 3x + 7 = 22. | What is the tallest building in Dubai? | How do I parse XML in Java?
What is the offside rule in hockey? | How are elections run in India? | What is a quasar?
How many ounces are in a litre? | What is a Turing machine? | Why do magnets attract iron?
Summarise the causes of the Crimean War. | What is the pH of vinegar?
How does GPS find a position?
I need the formula for the area of a trapezoid. | What is a palindrome? | How is concrete cured?
Can you explain what a monad is? | What language is spoken in Suriname? | What is gerrymandering?
My compiler says undefined reference to main. | How hot is the Sun's core? | What is a leap second?
Please list the noble gases. | How does a nuclear reactor work? | What's an amortization schedule?
What time zone is Reykjavik in? | What is the Doppler effect? | How do I format a USB stick?
Who was the first Roman emperor? | What is an eigenvalue? | How does soap remove grease?
"""
OFF_TOPIC = [question for line in _OFF_TOPIC.splitlines() for question in line.split(" | ")]
"""Questions that no personal conversation in LoCoMo, and no statement above, bears on."""
